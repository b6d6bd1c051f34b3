"""Errors in parts behave as any exception does."""

import pickle

from blockcvx.errors import InputError, Option


def test_an_error_holds_one_message_and_keeps_its_options_in_a_pickle():
    error = InputError("line 2 is odd", remedy=["set ", Option("skip_lines", [2])]).in_file("a.csv")
    for copy in (error, pickle.loads(pickle.dumps(error))):
        assert copy.args == ("a.csv: line 2 is odd: set skip_lines=[2]",)
        assert copy.options == [Option("skip_lines", [2])]

"""The library's options as flags, for errors and warnings that tell the user to set one."""

from blockcvx.errors import Message, Option

# Every other option has the flag of its own name.
_FLAG_NAMES = {
    "skip_lines": "skip-line",
    "drop_columns": "drop-column",
    "input_files": "inputs",
    "input_columns": "input",
}
_FOR_BOTH_FILES = ("missing", "trust_values")
# Values that are no text of the user's, and so need no quotes.
_KEYWORDS = {"time": ("none", "NAME"), "run": ("none", "NAME"), "blank_rows": ("break", "ignore")}


def with_flags(message: object) -> str:
    """The text of an error or a warning, with each option that it names as a flag."""
    return message.spelled(as_flag) if isinstance(message, Message) else str(message)


def as_flag(option: Option) -> str:
    """What to type to set an option, such as `--no-y-header` or `--skip-line 2,3`."""
    if option == Option("missing", "skip"):  # of a problem, where --missing is of a file
        return "--skip-missing"
    name = _FLAG_NAMES.get(option.name, option.name.replace("_", "-"))
    if option.within == "y_options" and option.name not in _FOR_BOTH_FILES:
        name = f"y-{name}"
    value = option.value
    if value is None or value is True:
        return f"--{name}"
    if value is False:
        return f"--no-{name}"
    if value in _KEYWORDS.get(option.name, ()):
        return f"--{name} {value}"
    values = [repr(item) for item in (value if isinstance(value, list) else [value])]
    if option.name == "missing":
        # A comma in a code is a decimal mark, and -999 after a space would look like a flag.
        return " ".join(f"--{name}={code}" for code in values)
    return f"--{name} {','.join(values)}"

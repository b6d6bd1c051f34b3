"""Judging someone else's Θ, and finding out why it is wrong."""

from .report import AuditReport, audit
from .violations import Violation

__all__ = ["AuditReport", "Violation", "audit"]

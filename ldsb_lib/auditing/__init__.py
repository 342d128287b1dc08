"""Test Definition 1.1 on a user's own features and classifier."""

from ldsb_lib.auditing.procedure import audit
from ldsb_lib.auditing.result import Audit

__all__ = ["Audit", "audit"]

"""Collecting what is wrong with a data set, so that one pass reports it all."""

from dataclasses import dataclass, field

from ..console import note
from ..errors import UserError

ERRORS_SHOWN, WARNINGS_SHOWN = 20, 4


@dataclass
class Problems:
    """Errors stop a command; warnings say what was put right or left out. Each names its file."""

    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def tell_warnings(self) -> None:
        for warning in self.warnings[-WARNINGS_SHOWN:]:  # the last ones are about the data set as a whole
            note(f"warning: {warning}")
        if len(self.warnings) > WARNINGS_SHOWN:
            note(f"warning: and {len(self.warnings) - WARNINGS_SHOWN} more")

    def raise_errors(self, source: object) -> None:
        if len(self.errors) == 1:
            raise UserError(self.errors[0])
        if self.errors:
            lines = [f"{len(self.errors)} problems in {source}:", *self.errors[:ERRORS_SHOWN]]
            more = [f"and {len(self.errors) - ERRORS_SHOWN} more"] if len(self.errors) > ERRORS_SHOWN else []
            raise UserError("\n  ".join(lines + more))

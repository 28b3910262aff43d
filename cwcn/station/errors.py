"""The errors that have an HTTP status of their own. Any other UserError is a 422."""

from ..core.errors import UserError


class Refusal(UserError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class NotFound(Refusal):
    def __init__(self, message: str) -> None:
        super().__init__(404, message)


class CannotRecord(Refusal):
    def __init__(self, cause: object) -> None:
        super().__init__(507, f"the record cannot be written, so no verdict is given ({cause})")

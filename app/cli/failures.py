"""Which exceptions are the user's to fix, and so get a sentence instead of a traceback."""

from pydantic import ValidationError
from sqlalchemy.exc import ArgumentError, OperationalError

from app.core.errors import Problem, describe_invalid


def explanation(error: Exception) -> str | None:
    match error:
        case Problem() | OSError():
            return str(error)
        case ValidationError():
            return describe_invalid(error.errors())
        case OperationalError():
            return f"The database cannot be used: {error.orig}"
        case ArgumentError():
            return f"PNEUMOFED_DATABASE_URL is not a usable address: {error}"
    return None

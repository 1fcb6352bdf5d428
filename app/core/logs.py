"""The service's log: a line of JSON for each event, or plain text on a terminal."""

import logging
import sys

from structlog import processors, stdlib

from app.core.settings import Settings


def configure(settings: Settings) -> None:
    handler = logging.StreamHandler()
    plain = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(plain if sys.stderr.isatty() else json_lines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("app").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)


def json_lines() -> logging.Formatter:
    """Whatever a record was given as `extra` becomes keys of its line."""
    return stdlib.ProcessorFormatter(
        foreign_pre_chain=[
            processors.TimeStamper("iso", key="time"),
            stdlib.add_log_level,
            stdlib.add_logger_name,
            processors.CallsiteParameterAdder([processors.CallsiteParameter.PROCESS]),
            stdlib.ExtraAdder(),
            processors.format_exc_info,
        ],
        processors=[
            stdlib.ProcessorFormatter.remove_processors_meta,
            processors.EventRenamer("message"),
            processors.JSONRenderer(),
        ],
    )

"""Where log lines go and how they look."""

import logging
import sys

import structlog

log = structlog.get_logger()


def log_as_json(level: int = logging.INFO) -> None:
    """One JSON object a line on standard error, for our lines and for the libraries'."""
    fields: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
    ]
    formatter = structlog.stdlib.ProcessorFormatter
    structlog.configure(
        processors=[*fields, structlog.processors.JSONRenderer()],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        formatter(
            foreign_pre_chain=fields,
            processors=[formatter.remove_processors_meta, structlog.processors.JSONRenderer()],
        )
    )
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    # It would repeat each "job failed" as an error, with a traceback.
    logging.getLogger("docket.dependencies").addFilter(lambda line: line.module != "_retry")

"""Which background sources a model gets."""

from cautious_monitor.config import KafkaSettings
from cautious_monitor.serving.served_model import ServedModel, Source
from cautious_monitor.sources.loggers.source import LoggerSource


def sources_of(model: ServedModel, kafka: KafkaSettings) -> list[Source]:
    """Its inbox for payload loggers, and its Kafka topics if it has any."""
    loggers = LoggerSource(model)
    if not model.settings.topics.read:
        return [loggers]
    from cautious_monitor.sources.kafka.source import KafkaSource  # needs the kafka extra

    return [loggers, KafkaSource(model, loggers, kafka)]


def logger_source(model: ServedModel) -> LoggerSource:
    return next(source for source in model.sources if isinstance(source, LoggerSource))

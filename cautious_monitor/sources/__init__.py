"""Background sources of records: payload loggers and Kafka."""

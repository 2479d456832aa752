"""Make sure that what was produced has arrived."""

from confluent_kafka import KafkaError, KafkaException, Message, Producer


class Deliveries:
    """A producer's `on_delivery`. Without one, a record that fails to arrive fails in silence."""

    def __init__(self) -> None:
        self._failure: KafkaError | None = None

    def __call__(self, error: KafkaError | None, _: Message) -> None:
        self._failure = self._failure or error

    def check(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise KafkaException(failure)

    def flush(self, producer: Producer) -> None:
        # In short waits, so that Ctrl-C is heard.
        while producer.flush(0.2):
            pass
        self.check()

"""Which of Kafka's errors pass, and the way on from those that do not."""

from confluent_kafka import KafkaError, KafkaException

from goowe.errors import GooweError
from goowe.kafka.settings import UNAVAILABLE, Cluster

# A broker, a coordinator, a replica or a token server is away, or the client has yet to hear of a change.
_OUTAGES = """
    _ALL_BROKERS_DOWN _AUTHENTICATION _DESTROY _DESTROY_BROKER _MSG_TIMED_OUT _OUTDATED _PREV_IN_PROGRESS
    _QUEUE_FULL _RESOLVE _RETRY _SSL _TIMED_OUT_QUEUE _UNKNOWN_BROKER _UNKNOWN_PARTITION _WAIT_CACHE
    _WAIT_COORD BROKER_NOT_AVAILABLE CONCURRENT_TRANSACTIONS COORDINATOR_LOAD_IN_PROGRESS
    COORDINATOR_NOT_AVAILABLE INVALID_MSG KAFKA_STORAGE_ERROR NETWORK_EXCEPTION NOT_CONTROLLER
    NOT_COORDINATOR NOT_ENOUGH_REPLICAS NOT_ENOUGH_REPLICAS_AFTER_APPEND REBOOTSTRAP_REQUIRED
    REPLICA_NOT_AVAILABLE REQUEST_TIMED_OUT THROTTLING_QUOTA_EXCEEDED UNKNOWN UNKNOWN_TOPIC_ID
    UNSTABLE_OFFSET_COMMIT
"""
# This producer or this generation of the group is finished, and the next one starts clean.
_SUPERSEDED = """
    _FATAL _FENCED _GAPLESS_GUARANTEE _INCONSISTENT _PURGE_INFLIGHT _PURGE_QUEUE _STATE
    DUPLICATE_SEQUENCE_NUMBER FENCED_INSTANCE_ID GROUP_ID_NOT_FOUND ILLEGAL_GENERATION INVALID_PRODUCER_EPOCH
    INVALID_PRODUCER_ID_MAPPING INVALID_TXN_STATE OPERATION_NOT_ATTEMPTED OUT_OF_ORDER_SEQUENCE_NUMBER
    PRODUCER_FENCED REBALANCE_IN_PROGRESS STALE_MEMBER_EPOCH TRANSACTION_COORDINATOR_FENCED UNKNOWN_MEMBER_ID
    UNKNOWN_PRODUCER_ID
"""
# What was being read has been trimmed or cut back. The next attempt looks at the partition's range first.
_MOVED = "_AUTO_OFFSET_RESET _LOG_TRUNCATION OFFSET_OUT_OF_RANGE"
_TRANSIENT = {
    *UNAVAILABLE,
    *(getattr(KafkaError, name) for name in (_OUTAGES + _SUPERSEDED + _MOVED).split()),
}

_GRANT = "Grant the ACLs that docs/cluster.md lists"
_RAISE_LIMIT = "Raise the topic's max.message.bytes, unless it was lowered since the start"
_REMEDIES = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED: _GRANT,
    KafkaError.GROUP_AUTHORIZATION_FAILED: _GRANT,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED: _GRANT,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED: _GRANT,
    KafkaError.SASL_AUTHENTICATION_FAILED: "Mend the login in --properties",
    KafkaError.INVALID_TRANSACTION_TIMEOUT: "Lower transaction.timeout.ms in --properties",
    KafkaError.MSG_SIZE_TOO_LARGE: _RAISE_LIMIT,
    KafkaError.RECORD_LIST_TOO_LARGE: "Raise the topic's segment.bytes above its max.message.bytes",
    KafkaError.INVALID_RECORD: "Set cleanup.policy=delete on the topic, or turn off its record validation",
    KafkaError.INVALID_TIMESTAMP: "Check this machine's clock and the topic's message.timestamp.* settings",
    KafkaError._UNKNOWN_TOPIC: "Check why the topic was deleted",
}


def is_fatal(error: KafkaException) -> bool:
    """Whether trying again with a new client could only fail in the same way."""
    cause = error.args[0]
    return not (cause.retriable() or cause.code() in _TRANSIENT)


def fatal_error(cluster: Cluster, what: str, error: KafkaException) -> GooweError:
    """Kafka's cause, which names the topic and partition of a refused record, and the way on."""
    cause = cluster.redact(" ".join(error.args[0].str().split())).rstrip(".")
    remedy = _REMEDIES.get(error.args[0].code(), "Mend that")
    return GooweError(
        f"Kafka refuses {what}: {cause}. {remedy}, then run the same command again. It goes on from the "
        "last commit, and nothing is lost."
    )

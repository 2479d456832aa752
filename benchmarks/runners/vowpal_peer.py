"""A plain confluent-kafka loop with Vowpal Wabbit, for two classes. It has no transactions and saves nothing.

Its one argument is a JSON file of settings. Texts and whole numbers are ids, and each row also has its hour
and its weekday. It makes no pairs of features, which is its fastest.
"""

import json
import sys
from pathlib import Path

import orjson
from confluent_kafka import Consumer, Producer
from vowpalwabbit import Workspace

settings = json.loads(Path(sys.argv[1]).read_text())
features_topic, predictions_topic = settings["features"], settings["predictions"]
negative, positive = settings["classes"]
model = Workspace("--loss_function logistic --link logistic -b 22 --quiet")
consumer = Consumer(
    {
        "bootstrap.servers": settings["broker"],
        "group.id": settings["name"],
        "auto.offset.reset": "earliest",
        "fetch.queue.backoff.ms": 10,  # The default leaves a fast reader idle for a second at a time.
    }
)
producer = Producer({"bootstrap.servers": settings["broker"], "queue.buffering.max.messages": 0})
consumer.subscribe([features_topic, settings["labels"]])
pending, early_labels, learned = {}, {}, 0

while True:
    for record in consumer.consume(1000, 0.05):
        key, fields = record.key(), orjson.loads(record.value())
        if record.topic() == features_topic:
            time = record.timestamp()[1]
            fields.pop("time", None)
            words = [f"{k}:{v}" if type(v) is float else f"{k}={v}" for k, v in fields.items()]
            row = f"| {' '.join(words)} hour={time // 3_600_000 % 24} weekday={time // 86_400_000 % 7}"
            share = model.predict(row)
            prediction = {
                "label": positive if share > 0.5 else negative,
                "probabilities": {negative: 1 - share, positive: share},
                "learned": learned,
                "time": time,
                "partition": record.partition(),
                "offset": record.offset(),
            }
            producer.produce(predictions_topic, orjson.dumps(prediction), key)
            if (label := early_labels.pop(key, None)) is None:
                pending[key] = row
                continue
        else:
            label = fields["label"]
            if (row := pending.pop(key, None)) is None:
                early_labels[key] = label
                continue
        model.learn(("1 " if label == positive else "-1 ") + row)
        learned += 1
    producer.poll(0)

"""Fill the kernel cache by running a small pipeline, which also shows that the installation works.

The arguments name more learners to compile.
"""

import shutil
import subprocess
import sys

from goowe.learners import DEFAULT_LEARNER
from goowe.sandbox.broker import LocalBroker
from goowe.user_cache import cache_root

with LocalBroker() as broker:
    for learner in {DEFAULT_LEARNER, "goowe", *" ".join(sys.argv[1:]).split()}:
        place = ["--broker", broker.address, "--name", learner]
        # The second worker restores the first one's checkpoint, pending rows and all.
        for format in ("avro", "json"):
            replay = [
                "replay",
                "agrawal",
                "--limit=3000",
                "--label-fraction=0.9",
                f"--format={format}",
                "--append",
            ]
            worker = ["worker", f"--learner={learner}", f"--output-format={format}", "--until-caught-up"]
            for command in (replay, worker):
                subprocess.run([sys.executable, "-m", "goowe", *command, *place], check=True)
    # The members for ids and text are compiled only once such fields come.
    events = ["replay", "payments", "--limit=3000", "--format=json"]
    for command in (events, ["worker", "--until-caught-up"]):
        place = ["--broker", broker.address, "--name", "events"]
        subprocess.run([sys.executable, "-m", "goowe", *command, *place], check=True)

for jars in cache_root().glob("kafka-*"):
    shutil.rmtree(jars)

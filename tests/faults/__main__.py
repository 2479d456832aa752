import argparse
import signal

from tests.faults.run import SETUPS, run

parser = argparse.ArgumentParser(
    description="Break workers and brokers under load; check that nothing is lost."
)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument("--faults", type=int, default=200)
parser.add_argument("--learner", help="For all setups, in place of each one's own.")
parser.add_argument(
    "--setup", dest="setups", choices=SETUPS, action="append", help="By default all share the faults."
)
parser.add_argument("--at-once", type=int, default=2, help="How many setups run side by side.")
parser.add_argument("--only", action="append", metavar="FAULT", help="Keep to these kinds of fault.")
signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the workers are ended too.
run(**vars(parser.parse_args()))

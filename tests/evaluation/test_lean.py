import subprocess
import sys

PROGRAM = """
import sys
from goowe.cli.lean import start_lean
start_lean()
import numba.np.arraymath
exec("import pyarrow; pyarrow.array([1])", {"__name__": "goowe.any"})
assert not {"pandas", "scipy"} & set(sys.modules)
import pandas, pyarrow, scipy.linalg
assert pyarrow.table({"a": [1]}).to_pandas().equals(pandas.DataFrame({"a": [1]}))
"""


def test_pandas_and_scipy_are_loaded_only_for_those_who_need_them():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)

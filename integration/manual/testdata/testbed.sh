# Makes an image of the kind that evaluations use. Only .bashrc leads to the install, and only the install to the code.
mkdir -p /testbed/src/stats /testbed/tests
cd /testbed
cat >setup.py <<'END'
from setuptools import setup

setup(name="stats", version="1", package_dir={"": "src"}, packages=["stats"])
END
cat >src/stats/__init__.py <<'END'
def mean(values):
    return sum(values) // len(values)
END
cat >tests/test_mean.py <<'END'
import os
import unittest

from stats import mean


class Mean(unittest.TestCase):
    def test_keeps_the_fraction(self):
        self.assertEqual(mean([1, 2]), float(os.environ["STATS_EXPECTED"]))
END
git init -q
git add .
git -c user.name=a -c user.email=a@b.test commit -qm first

python3 -m venv --without-pip --system-site-packages /opt/env
/opt/env/bin/python -m pip install --quiet --no-index --no-build-isolation --editable .
cat >/root/.bashrc <<'END'
[ -z "$PS1" ] && return
. /opt/env/bin/activate
export STATS_EXPECTED=1.5
END

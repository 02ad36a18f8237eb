"""General options that set a size are refused beyond their limits, before any work."""

import pytest

import bspmine
from tests.support import STORED, command, refusal

TREE = "tree", STORED / "cars.csv", "--target", "last"
HUGE = 10**30


@pytest.mark.parametrize(
    ("words", "limit"),
    [
        (("run", *TREE, "--threads", 4097), "at most 4,096 threads"),
        (("run", *TREE, "--threads", 100, "-n", 64), "each of 64 ranks may have at most 64 threads"),
        (("run", *TREE, "-n", HUGE), "at most 256 ranks"),
        (("run", *TREE, "--gpu-ranks", "9" * 5000), "rank numbers"),
        (("predict", *TREE, "--threads", 10**9), "at most 4,096 threads"),
        (("predict", *TREE, "--ranks", 2**20 + 1), "1 to 1,048,576"),
        (("predict", *TREE, "--ranks", ",".join(map(str, range(1, 5002)))), "at most 5,000 counts"),
        (("job", *TREE, "--threads", 10**9), "at most 4,096 threads"),
        (("job", *TREE, "--max-nodes", HUGE), "1048576"),
        (("job", "calibrate", "--nodes", HUGE), "1048576"),
        (("job", "calibrate", "--ranks", HUGE), "1048576"),
        (("job", "calibrate", "--gpus", 65), "64"),
        (("calibrate", "-n", 257), "at most 256 ranks"),
        (("generate", "quest", "--rows", HUGE), "2,147,483,647"),
        (("generate", "quest", "--basket-size", "nan"), "1 to 500"),
        (("generate", "quest", "--patterns", 10**6, "--pattern-size", 500), "at most 100,000,000"),
        (("generate", "agrawal", "--extra-attributes", HUGE), "10,000"),
        (("generate", "blobs", "--clusters", HUGE), "2,097,152"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_the_command(tmp_path, words, limit):
    assert limit in refusal(command(*words, "--out", "out", cwd=tmp_path))
    assert not list(tmp_path.iterdir())


def test_python():
    with pytest.raises(bspmine.InputError, match="at most 4,096 threads"):
        bspmine.DecisionTreeClassifier(n_threads=10**6).fit([[0], [1]], [0, 1])
    with pytest.raises(bspmine.InputError, match="each of 200 ranks may have at most 20 threads"):
        bspmine.DecisionTreeClassifier(n_ranks=200, n_threads=200).fit([[0], [1]], [0, 1])
    with pytest.raises(bspmine.InputError, match="at most 256 ranks"):
        bspmine.KMeans(2, n_ranks=10**6).fit([[0], [1]])
    with pytest.raises(bspmine.InputError, match="at most 5,000 counts"):
        bspmine.predict(*TREE[:2], target="last", ranks=range(1, 10**12))

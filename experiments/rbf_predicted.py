"""Predicted against measured algorithm time and peak memory of RBF networks, by the method of perceptrons_predicted.py.

python experiments/rbf_predicted.py [ROUNDS]
"""

import sys

from perceptrons_predicted import main

# Rows, columns, strategy, ranks and options.
CASES = (
    (200_000, 24, "exemplar", 1, {"centres": 96, "batch_size": 200, "epochs": 8}),
    (200_000, 24, "exemplar", 2, {"centres": 200, "batch_size": 1000, "epochs": 8}),
    (200_000, 24, "exemplar", 2, {"centres": 48, "batch_size": 128, "epochs": 8, "exchange": "total"}),
    (200_000, 24, "exemplar", 2, {"centres": 96, "batch_size": 512, "epochs": 5, "reproducible": True}),
    (200_000, 24, "restarts", 2, {"centres": 40, "batch_size": 100, "epochs": 4, "restarts": 4}),
    (200_000, 24, "neuron", 2, {"centres": 200, "batch_size": 512, "epochs": 4}),
    (50_000, 150, "exemplar", 1, {"centres": 100, "batch_size": 200, "epochs": 4, "dtype": "float64"}),
    (50_000, 150, "neuron", 2, {"centres": 320, "batch_size": 100, "epochs": 3}),
)

if __name__ == "__main__":
    main(*map(int, sys.argv[1:]), algorithm="rbf", jobs=CASES)

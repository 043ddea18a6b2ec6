"""DFL Bundesliga Data Shootout, from Kaggle's folder to a submission.

python examples/kaggle/dfl.py FOLDER submission.csv
"""

import sys
from pathlib import Path

import kagkeras

folder, submission = map(Path, sys.argv[1:])

model = kagkeras.recipes.dfl_6th().fit(kagkeras.events.read_dfl(folder / "train.csv"))

# The metric ranks every peak, so none is dropped by a threshold.
peaks = model.postprocessor_.peaks(model.predict_scores(folder / "test"))
kagkeras.events.write_dfl(peaks, submission)

"""Cassava Leaf Disease Classification, from Kaggle's folder to a submission.

python examples/kaggle/cassava.py FOLDER submission.csv [cassava_16th]
"""

import sys
from pathlib import Path

import kagkeras

folder, submission = map(Path, sys.argv[1:3])
recipe = getattr(kagkeras.recipes, (sys.argv[3:] or ["cassava_7th"])[0])

model = recipe().fit(kagkeras.read_table(folder / "train.csv"))

photos = sorted((folder / "test_images").iterdir())
kagkeras.leaves.write_cassava(photos, model.predict(photos), submission)

"""Train on a table of photos, list the labels to check, and name the disease in new photos.

python examples/leaves.py train.csv new_photos/ output/
"""

import sys
from pathlib import Path

import kagkeras

table, new_photos, output = map(Path, sys.argv[1:])

model = kagkeras.NoisyLeafClassifier(random_state=0).fit(kagkeras.read_table(table))
model.save(output / "leaves.kagkeras")

issues = model.label_issues_
print(f"Labels to check:\n{issues[issues['flagged']].to_string()}\n")

scores = model.predict_scores(new_photos)
for path, label in zip(scores.index, model.postprocess(scores), strict=True):
    print(f"{path}: {label}")

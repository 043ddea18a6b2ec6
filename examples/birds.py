"""Train on labelled recordings, and write what is heard in new ones as Raven selection tables.

python examples/birds.py calls.csv recordings/ output/
"""

import sys
from pathlib import Path

import kagkeras

table, recordings, output = map(Path, sys.argv[1:])

model = kagkeras.BirdCallDetector(random_state=0).fit(kagkeras.read_table(table))
model.save(output / "birds.kagkeras")

detections = model.set_params(postprocessor__merge=True).predict(recordings)
kagkeras.birds.write_raven(detections, output / "raven")
print(detections.to_string(index=False))

"""Learn a catalogue, list the candidates for new photos, and group the strangers among them.

python examples/individuals.py catalogue.csv todays_photos/ output/
"""

import sys
from pathlib import Path

import kagkeras

table, new_photos, output = map(Path, sys.argv[1:])

model = kagkeras.IndividualMatcher(random_state=0).fit(kagkeras.read_table(table))
model.save(output / "individuals.kagkeras")

kagkeras.write_table(model.predict_top(new_photos), output / "candidates.csv")
print(f"Probably new, grouped by animal:\n{model.group_new(new_photos).to_string()}")

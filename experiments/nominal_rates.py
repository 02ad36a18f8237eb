"""Renew the rates that stand in for kernels which an older profile lacks. Run it on an idle machine.

python experiments/nominal_rates.py
"""

import json
from dataclasses import asdict, replace

from bspmine.planning.calibration import nominal, profiles


def main() -> None:
    profile = profiles.measure(1)
    rest = asdict(replace(profile, host="nominal", loads=[], exchanges=[], gpus=None, libraries={}))
    rounded = json.loads(json.dumps(rest.pop("kernels")), parse_float=lambda text: float(f"{float(text):.3g}"))
    head = json.dumps({"format": f"bspmine-profile/{profile.VERSION}", **rest}).removesuffix("}")
    nominal.PATH.write_text(head + ', "kernels": [\n' + ",\n".join(map(json.dumps, rounded)) + "\n]}\n")


if __name__ == "__main__":
    main()

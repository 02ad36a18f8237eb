"""Renew the figures that nominal machines start from, and that stand in for kernels which a profile lacks.

    python experiments/nominal_rates.py [PROFILE]

It takes a two-rank profile, or measures one. Run it on an idle machine.
"""

import json
import sys
from dataclasses import asdict, replace

from bspmine.machines import nominal
from bspmine.prediction.calibration import profiles
from costmodel import Profile


def main() -> None:
    profile = Profile.load(sys.argv[1]) if sys.argv[1:] else profiles.measure(2)
    busy = [rate for rate in profile.kernels if (rate.rank_class, rate.busy_ranks) == ("cpu", profile.ranks)]
    if profile.other_load:
        sys.exit("other programs disturbed the calibration; run this on an idle machine")
    fields = asdict(replace(profile, host="nominal", kernels=busy, gpus=None, first_touch_seconds=0.0))
    rounded = json.loads(json.dumps(fields), parse_float=lambda text: float(f"{float(text):.3g}"))
    entries = [
        f'"{name}": ' + ("[\n" + ",\n".join(map(json.dumps, v)) + "]" if v and isinstance(v, list) else json.dumps(v))
        for name, v in {"format": f"bspmine-profile/{profile.VERSION}", **rounded}.items()
    ]
    nominal.PATH.write_text("{" + ",\n".join(entries) + "}\n")


if __name__ == "__main__":
    main()

"""The leading terms of a strategy's cost w + h·g + ℓ, as plain numbers for one job on one number of ranks.

They name the same kernels, units and collectives as a trace does, and a profile prices them as it does a formula. They
need neither a pilot nor sympy, so a run can compare its strategies by them before it mines.
"""

from dataclasses import dataclass, field

from costmodel.profile import Overhead, Profile


@dataclass
class LeadingTerms:
    """The largest amounts of work and traffic on the busiest of so many ranks.

    Attributes
    ----------
    kernels
        Each entry has a kernel's name, its calls, and its units in all those calls.
    exchanges
        Each entry has a collective, its supersteps, and the h of each in bytes.

    Examples
    --------
    >>> terms = LeadingTerms(n_ranks=4)
    >>> terms.work("count_items", items=1000)
    >>> terms.exchange("allreduce", 4000, times=3)
    >>> terms.kernels, terms.exchanges
    ([('count_items', 0, {'items': 1000})], [('allreduce', 3, 6000.0)])
    """

    n_ranks: int
    kernels: list[tuple[str, float, dict[str, float]]] = field(default_factory=list)
    exchanges: list[tuple[str, float, float]] = field(default_factory=list)

    def work(self, kernel: str, calls: float = 0, **units: float) -> None:
        """Add a kernel's units. Give its `calls` only where they are many, as the cost of one is no leading term."""
        self.kernels.append((kernel, calls, units))

    def exchange(self, collective: str, n_bytes: float, times: float = 1) -> None:
        """Add so many supersteps. `n_bytes` is the whole array of each, with the part that stays on a rank."""
        for_others = (self.n_ranks - 1) / self.n_ranks
        h_per_byte = {
            "allgather": for_others,
            "alltoall": for_others,
            "reduce_scatter": for_others,
            "allreduce": 2 * for_others,
            "prefix_sum": (self.n_ranks - 1).bit_length(),
        }
        self.exchanges.append((collective, times, n_bytes * h_per_byte[collective]))

    def has_rates(self, profile: Profile) -> bool:
        """Return whether a profile has the rates of all these kernels."""
        return all(profile.has_rates(kernel, units, "cpu") for kernel, _, units in self.kernels)

    def seconds(self, profile: Profile, algorithm: str) -> float:
        """Return w + h·g + ℓ on CPUs, with the algorithm's time outside kernels. The profile is placed as the ranks."""
        p = self.n_ranks
        usual = Overhead(profile.load_figure("step_seconds", p), profile.load_figure("glue", p))
        overhead = profile.overheads.get(algorithm, usual)

        in_kernels = sum(profile.kernel_seconds(kernel, units, p, calls) for kernel, calls, units in self.kernels)
        seconds = in_kernels * (1 + overhead.glue)
        for collective, times, h_bytes in self.exchanges:
            hg, latency = profile.exchange_seconds(collective, p, h_bytes)
            seconds += times * (overhead.step_seconds + hg + latency)
        return seconds

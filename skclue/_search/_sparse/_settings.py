"""All that the sparse search can be tuned by."""

from dataclasses import dataclass

#: A mask that keeps a whole start. Wider tables go without it, since pruning takes the
#: square of the changes.
WHOLE = 99


@dataclass(frozen=True)
class Preferences:
    """What the user has chosen."""

    #: ``lambda_0``, per standard deviation that any one column moves.
    weight: float
    max_changes: int
    min_drop: float
    #: How far the latent code may move, if there is a limit.
    radius: float | None = None
    #: Whether any cell is fixed or bounded.
    is_constrained: bool = False


@dataclass(frozen=True)
class SparseSettings:
    """The search's own settings; the defaults are for tables.

    Prices are in units of the row's uncertainty, which the search weighs them against.
    """

    # Where to start.
    #: Multiples of the price of distance, each of which picks another neighbour.
    neighbour_pulls: tuple[float, ...] = (0.5, 2.0, 5.0, 12.0)
    #: Below this ``lambda_0``, they would all pick the most confident, however far.
    least_lambda: float = 0.1
    #: Under constraints, each is the best of so many, at this price for each standard
    #: deviation of it that the row cannot copy.
    n_choices: int = 16
    blocked_price: float = 0.3
    #: The ratio of a move's L1 length to its L2 length, over the root of its columns.
    move_spread: float = 0.6
    #: The lengths of the first steps in latent space.
    first_steps: tuple[float, ...] = ()

    # Masking.
    #: How many columns each mask keeps; for an image, what share of the pixels. The
    #: slopes are read anew after each stage.
    mask_stages: tuple[tuple[float, ...], ...] = ((5, 3, 2, 1),)
    #: How many of the starts go on after the first stage.
    n_starts_kept: int = 10
    #: Where on the way to a start its slope is read. A plateau of confidence has none.
    slope_position: float = 0.5

    # Polishing.
    n_rounds: int = 0
    #: The lengths of the steps in latent space, under the best candidate's mask.
    polishing_steps: tuple[float, ...] = ()

    # Prices. Among those of plausibility, losses outweigh gains.
    #: Per changed cell.
    change_price: float = 0.02
    #: Per unit by which the log of the distance to the training rows rises, or falls.
    further_price: float = 1.0
    nearer_reward: float = 0.4
    #: Per nat by which the generator's energy rises, or falls.
    less_likely_price: float = 0.015
    more_likely_reward: float = 0.01

    # Verifying.
    #: A limit, times the row's own distance to its neighbours or the usual one.
    max_distance_ratio: float = 1.3
    #: Of the drop, what undoing any one change must give back.
    least_share: float = 0.08
    #: Other candidates are tried if the best keeps less of its promised drop, and so
    #: many at most.
    least_kept: float = 0.5
    n_reserves: int = 5


TABLE_SETTINGS = SparseSettings()
WIDER_SETTINGS = SparseSettings(
    neighbour_pulls=(1.0, 3.0, 8.0, 8.0, 20.0, 20.0, 50.0, 50.0),
    first_steps=(0.3, 1.5),
    # Where most columns depend on others, only a whole start may be possible.
    mask_stages=((WHOLE, 12, 6), (4, 3, 2, 1)),
)
IMAGE_SETTINGS = SparseSettings(
    neighbour_pulls=(0.5, 2.0, 8.0),
    first_steps=(0.7,),
    slope_position=0.7,
    further_price=0.5,
    mask_stages=((0.25,), (0.12,), (0.06,), (0.03,)),
    n_starts_kept=4,
    n_rounds=3,
    polishing_steps=(0.3, 0.8),
    # One pixel means nothing on its own.
    change_price=0.0,
    least_share=0.05,
    # A blank or a thin line is the likeliest image, and would replace every other.
    nearer_reward=0.0,
    less_likely_price=0.03,
)

"""Progress bars."""

from tqdm.auto import tqdm


def progress_bar(total: int, description: str, unit: str, *, verbose: bool) -> tqdm:
    """Make a bar on standard error that stays silent unless ``verbose``."""
    return tqdm(total=total, desc=description, unit=unit, disable=not verbose)

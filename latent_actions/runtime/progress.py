"""Progress bars on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from latent_actions.runtime.ranks import rank
from latent_actions.runtime.terminal import as_text, text_only, unescaped


@contextmanager
def progress_bar(title: str, total: int, shown: bool, *, lasting: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. Of several ranks, only the first shows one.

    A bar is cleared at the end if it is not `lasting`, or never moved.
    """
    if not shown or rank():
        yield lambda amount: None
        return
    columns = (
        TextColumn("{task.description:<28}"),
        BarColumn(bar_width=24),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    console, escaping = Console(file=unescaped(sys.stderr)), unescaped(sys.stderr) is not sys.stderr
    progress = Progress(*columns, console=console, refresh_per_second=4, redirect_stdout=False)
    task = progress.add_task(as_text(title), total=total)
    # `Progress` itself would leave an empty line in a file for each bar that is cleared.
    # While it is live, it takes the place of standard error, so what is printed there has to be escaped anew.
    with progress.live as live, text_only() if escaping else nullcontext():
        try:
            yield lambda amount: progress.advance(task, amount)
            progress.update(task, total=progress.tasks[0].completed)  # Work that stopped early has no time to go.
        finally:
            live.transient = not (lasting and progress.tasks[0].completed)
            if not (live.transient or live.console.is_interactive):
                live.console.print(progress)
                live.transient = True

"""Which rows of one run of observations are steps, and which are padding, resets or out of order."""

from dataclasses import dataclass

import numpy as np

from latent_actions.data.checks.continuity import JUMP, Continuity, equal_rows
from latent_actions.data.episode import is_image
from latent_actions.data.readers.boundaries import NO_ROW, Boundaries
from latent_actions.data.readers.context import ReadContext
from latent_actions.data.readers.frame_names import GAPS, gaps

RESETS = "{count} steps are a vector environment's resets ({examples}), and were left out; `autoreset` changes that."
UNMARKED = "{count} steps jump as a reset does ({examples}), and each ends an episode; `cut_threshold` 0 keeps them."
SHUFFLED = (
    "{count} rows were left out, as each is no nearer to the next than to any other ({examples}); put them in the "
    "order of time or add `next_observations`, or if they are in order give `cut_threshold` as 0."
)
EITHER = (
    "The next observations run on over an episode's end ({examples}), so a step on one side of it is a reset. Both "
    "were left out, {count} in all; give `autoreset` to say which it is."
)


@dataclass
class Rows:
    """Its methods return a mask of the steps, and add to `marks` the ends that they find.

    The log of a vector environment shows its resets as steps. Gymnasium's `next-step` mode spends the step after an
    ending on the reset. In `same-step` mode, Stable-Baselines3's, an episode's last step leads to the next's start.
    """

    observations: np.ndarray
    marks: Boundaries
    source: str
    context: ReadContext

    def leading_to(self, following: np.ndarray) -> np.ndarray:
        """With next observations, which show exactly where a row does not follow from the last."""
        marks, mode, runs_on = self.marks, self.context.autoreset, equal_rows(following[:-1], self.observations[1:])
        marks.follow(lambda rows: ~runs_on[rows])
        is_step, flagged = ~marks.padding, marks.ends()
        marks.last[:-1] |= ~runs_on
        ends = flagged[runs_on[flagged]]
        # Where an environment has few states, an episode may begin in the last one's final state by chance.
        if mode == "disabled" or not len(ends) or (mode is None and len(ends) < 0.9 * len(flagged)):
            return is_step
        mode = self.context.autoreset = mode or self._continuity().reset_mode(ends, logged=True)
        is_step[ends] &= mode == "next-step"
        is_step[ends + 1] &= mode == "same-step"
        is_step[-1] &= not (mode == "same-step" and marks.flagged[-1])
        self.context.note_rows(RESETS if mode else EITHER, np.flatnonzero(~is_step & ~marks.padding), self.source)
        return is_step

    def in_turn(self, times: np.ndarray | None) -> np.ndarray:
        """Without them, where a step leads to the next row unless the `times` or the observations say otherwise."""
        marks, context, threshold = self.marks, self.context, self.context.options.cut_threshold
        marks.follow(lambda rows: self._continuity().sizes(rows) > JUMP)
        if context.dones in (None, "last") and not marks.final_rows and len(ends := marks.ends()):
            context.autoreset = context.autoreset or self._continuity().reset_mode(ends, logged=False)
            if context.autoreset == "next-step":  # The row after an episode's last step holds what that led to.
                marks.delay(ends)
                marks.steps[ends + 1] = NO_ROW
                context.note_rows(RESETS, ends + 1, self.source)
        order, marked = self._continuity(), marks.whole or (marks.last & ~marks.padding).sum() > 1
        if threshold and order.is_shuffled():
            context.note_rows(SHUFFLED, np.flatnonzero(~marks.padding), self.source)
            marks.padding[:] = marks.last[:] = True
        elif threshold:
            self._cut(GAPS, gaps(times, order.steps) if times is not None and len(times) == len(marks.last) else [])
            # In a game much can change at once, so marks are trusted where there are any.
            if not (marked and is_image(self.observations.shape[1:])):
                self._cut(UNMARKED, self._continuity().resets(threshold, alone=context.alone and not marked))
        return ~marks.last

    def _continuity(self) -> Continuity:
        return Continuity(self.observations, np.flatnonzero(~self.marks.last))

    def _cut(self, message: str, steps: np.ndarray | list[int]) -> None:
        self.marks.last[steps] = True
        self.context.note_rows(message, np.add(steps, 1), self.source)

"""Turns the engine's failures into Airflow's: only transient ones are retried."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from airflow.sdk.exceptions import AirflowException, AirflowFailException, AirflowRuntimeError

from seamline.errors import SeamlineError, TransientError


class StepInterrupted(AirflowException):
    """Carries the engine's `error` to callbacks."""

    def __init__(self, error: SeamlineError) -> None:
        super().__init__(str(error))
        self.error = error


class StepFailed(StepInterrupted, AirflowFailException):
    """It is not retried."""


@contextmanager
def as_task_failure() -> Iterator[None]:
    """Airflow logs every exception in a chain, and a library's may quote customer data, so none is passed on."""
    from seamline.outages import explaining_outages

    try:
        with explaining_outages():
            yield
    except AirflowException:
        raise
    except AirflowRuntimeError:
        raise StepInterrupted(TransientError("a call to Airflow's API server failed", "See its log.")) from None
    except SeamlineError as error:
        raise (StepInterrupted if isinstance(error, TransientError) else StepFailed)(error) from None
    except Exception as error:
        frames = "".join(traceback.format_tb(error.__traceback__))
        raise AirflowFailException(
            f"Seamline failed unexpectedly ({type(error).__name__}). "
            f"For the message, run this day with `seamline run --debug`.\n{frames}"
        ) from None

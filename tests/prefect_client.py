"""Requests to the Prefect server that all tests share."""

from datetime import UTC, datetime

import httpx

from tests.servers import wait_until


def post(api, path, **body):
    """The answer's JSON. While another client writes, the server says 503 and is asked again."""

    def answer():
        response = httpx.post(f"{api}/{path}", json=body, timeout=120)
        return None if response.status_code == httpx.codes.SERVICE_UNAVAILABLE else response

    return wait_until(answer).raise_for_status().json()


def runs_of(api, recipe):
    """The flow runs of a recipe's path that have fallen due, in that order."""
    due = {"expected_start_time": {"before_": datetime.now(UTC).isoformat()}}
    runs = post(api, "flow_runs/filter", flow_runs=due, sort="EXPECTED_START_TIME_ASC")
    return [run for run in runs if run["parameters"].get("recipe") == str(recipe)]


def records_of(api, what, run):
    """A flow run's "task_runs" or "artifacts"."""
    return post(api, f"{what}/filter", flow_runs={"id": {"any_": [run["id"]]}})

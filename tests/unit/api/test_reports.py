from dflash_operator.api.reports import (
    TERMINATION_MESSAGE_BYTES,
    Acceptance,
    CheckReport,
    Fault,
    Finding,
    JobMessage,
    PinnedModel,
    TrialReport,
)


def through_the_kubelet(message):
    return JobMessage.model_validate_json(message.encode()[:TERMINATION_MESSAGE_BYTES])


def test_a_long_check_keeps_its_verdict_its_commits_and_its_errors():
    warnings = [Finding(code=f"w{n}", severity="warning", message="é" * 300, fix="f") for n in range(30)]
    error = Finding(code="e", severity="error", message="the cause", fix="the fix")
    config = {"dflash_config.mask_token_id": "7", "huge": "x" * 5000}
    target = PinnedModel(commit="c" * 40, size=1)
    report = CheckReport(ok=False, findings=[*warnings, error], target=target, method="dflash", drafter_config=config)

    received = through_the_kubelet(JobMessage(check=report)).check
    assert (received.ok, received.target, received.findings[0]) == (False, target, error)
    assert received.drafter_config == {"dflash_config.mask_token_id": "7"}


def test_a_long_fault_and_a_long_trial_fit_too():
    fault = through_the_kubelet(JobMessage(fault=Fault(reason="Outage", message="😀" * 9000))).fault
    assert (fault.reason, fault.message[0]) == ("Outage", "😀")
    acceptance = Acceptance(rate=0.5, length=3, per_position=[0.123456789] * 1000)
    trial = through_the_kubelet(
        JobMessage(trial=TrialReport(passed=True, reason="Passed", message="m", acceptance=acceptance))
    )
    assert trial.trial.acceptance.length == 3

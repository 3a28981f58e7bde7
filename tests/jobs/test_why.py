"""`accelpool why`, from files."""

import json

import pytest

from accelpool.observe.logs import log_block
from accelpool.vendors.job_errors import ERRORS, first_error
from sandbox.simulation.workloads import ECC_ERROR, GANG_LABEL, OUT_OF_MEMORY, REMOTE_ERROR, USERS_BUG
from tests.objects import GPU, NOON, accelpool, ago, crashed, event, node, plugin, running, waiting, workload

EFA = "vpc.amazonaws.com/efa"
TIMEOUT = "[Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType=ALLREDUCE)\n"


@pytest.fixture
def why(tmp_path):
    def ask(name, *objects, logs=()):
        blocks = (log_block(f"default/{pod}", "main", log) for pod, log in dict(logs).items())
        (tmp_path / "dump").write_text(json.dumps(objects) + "\n" + "".join(blocks))
        result = accelpool("why", name, "-f", tmp_path / "dump", "--now", NOON, "-o", "json")
        text = accelpool("why", name, "-f", tmp_path / "dump", "--now", NOON).output
        assert all(line.isprintable() for line in text.splitlines())
        return json.loads(result.stdout) | {"text": text} if result.exit_code == 0 else text

    return ask


def owned(pod, kind="", name="", **labels):
    owner = {"kind": kind, "name": name, "uid": f"{kind}-{name}", "controller": True}
    pod["metadata"] |= {"labels": labels, "ownerReferences": [owner] if kind else []}
    return pod


def pending(requests=None, name="job", says="0/3 nodes are available.", **spec):
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": says}
    return workload(
        name,
        {GPU: 8} if requests is None else requests,
        {"phase": "Pending", "conditions": [refusal]},
        nodeName="",
        **spec,
    )


def p5(name="a", gpus=8, cordoned=False, **fields):
    body = node(resources={GPU: gpus}, name=name, **fields)
    body["spec"]["unschedulable"] = cordoned
    return body


def placed(name="job", on="a", state=None, phase="Running", address="", gpus=8):
    status = {"phase": phase, "podIP": address, "containerStatuses": [{"name": "main", **(state or running())}]}
    return workload(name, {GPU: gpus}, status, nodeName=on)


def ended(code=1, reason="Error", at=60):
    return {"state": {"terminated": {"exitCode": code, "reason": reason, "finishedAt": ago(at)}}}


GATED = workload(
    "job", {GPU: 8}, {"phase": "Pending"}, nodeName="", schedulingGates=[{"name": "kueue.x-k8s.io/admission"}]
)
CLAIMS = pending({}, says="1 cannot allocate all claims.", resourceClaims=[{"name": "a", "resourceClaimName": "h100"}])


def replica(pod, template):
    return owned(pod, "ReplicaSet", f"llm-{template}", **{"pod-template-hash": template})


@pytest.mark.parametrize(
    ("objects", "move", "words"),
    [
        ([pending(), p5(gpus=7), plugin()], "platform", "but for a fault: DevicesMissing"),
        ([pending(), p5(cordoned=True)], "platform", "the nodes that suit it are closed: "),
        ([pending(), p5(cordoned=True), placed("other", gpus=1)], "platform", "default/other. It is closed too"),
        (
            [pending(), p5(), placed("other", gpus=1), p5("b", cordoned=True), placed("more", "b", gpus=1)],
            "owner",
            "leaves out what is closed to new jobs: b",
        ),
        ([pending(), p5(taints=["team=ml"])], "owner", "does not tolerate team=ml:NoSchedule"),
        (
            [pending(nodeSelector={"gpu": "h200"}), p5(labels={"gpu": "h100"})],
            "owner",
            'gpu=h200, and the node has "h100"',
        ),
        ([pending(), p5(), placed("other", gpus=1)], "owner", "held by default/other"),
        ([pending(), p5(gpus=7), plugin(), placed("other", gpus=1)], "owner", "held by default/other"),
        ([replica(pending(), "b"), p5(), replica(placed("old"), "a")], "owner", "strategy to Recreate"),
        ([pending({GPU: 16}), p5()], "owner", "no node that suits it has more than 8"),
        ([pending({GPU: 8, EFA: 32}), p5()], "platform", f"it asks for 32 {EFA}"),
        ([pending({"nvidia.com/gpus": 1}), p5()], "owner", f"Ask for one that is offered: {GPU}"),
        ([pending({"nvidia.com/mig-1g.10gb": 1}), p5()], "owner", "no node offers nvidia.com/mig-1g.10gb"),
        ([CLAIMS, p5()], "owner", "its claim h100 is not allocated"),
        ([GATED, p5()], "platform", "scheduling gate kueue.x-k8s.io/admission"),
        ([pending(says="1 Insufficient cpu.\x1b[2J"), p5()], "owner", 'The scheduler says "1 Insufficient cpu.'),
        ([pending(says=f"3 Insufficient {GPU}.")], "platform", "Not read: nodes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pending_pod(why, objects, move, words):
    said = why("job", *objects)
    assert (said["state"], said["move"], words in said["text"]) == ("Pending", move, True), said["text"]


@pytest.mark.parametrize(
    ("state", "log", "move", "words"),
    [
        (crashed(), "CUDA error: no kernel image is available for execution on the device", "owner", "is the image"),
        (crashed(), OUT_OF_MEMORY, "owner", "smaller batch"),
        (crashed(), ECC_ERROR, "platform", "The cause is the machine"),
        (crashed(), f"step 1\n{USERS_BUG}", "owner", "KeyError"),
        (crashed(reason="OOMKilled"), REMOTE_ERROR, "owner", "Raise resources.limits.memory"),
        (waiting("ImagePullBackOff", "not found"), "", "owner", "image cannot be pulled"),
        (crashed(), "ERROR NRT:nrt_allocate_neuron_cores NeuronCore(s) not available", "owner", "is the pod's spec"),
        (crashed(), "hipErrorNoBinaryForGpu: Unable to find code object", "owner", "not built for this model"),
    ],
)
def test_a_failing_pod(why, state, log, move, words):
    said = why("job", p5(), placed(state=state), logs={"job": log})
    assert (said["state"], said["move"], words in said["text"]) == ("Failing", move, True), said["text"]


def test_a_pod_that_has_got_past_an_error_is_running(why):
    assert why("job", p5(), placed(), logs={"job": OUT_OF_MEMORY + "step\n" * 100})["state"] == "Running"


def test_no_row_of_the_table_is_hidden_by_an_earlier_one():
    for error in ERRORS:
        plain = [each for each in error.pattern.split("|") if each.replace(" ", "").replace("_", "").isalpha()]
        assert all(first_error([each])[0] is error for each in plain[:1] if "(" not in error.pattern), error.pattern


def gang(*states):
    pods = (
        placed(f"r{n}", f"n{n}", state, "Failed" if state else "Running", f"10.0.0.{n}")
        for n, state in enumerate(states)
    )
    return [*(owned(pod, **{GANG_LABEL: "llm"}) for pod in pods), *(p5(f"n{n}") for n in range(len(states)))]


@pytest.mark.parametrize("name", ["jobset/llm", "r0"])
def test_the_rank_with_the_cause_is_named_though_others_ended_first(why, name):
    said = why(
        name, gang(ended(at=90), ended(143, at=80), ended()), logs={"r0": REMOTE_ERROR, "r1": "", "r2": ECC_ERROR}
    )
    assert (said["move"], "first error of 3 pods is in pod r2 on node n2" in said["answer"]) == ("platform", True)


def test_the_peer_that_several_ranks_point_to_is_named(why):
    line = "NCCL WARN NET/IB : Got completion from peer 10.0.0.{}<1> with error 12\n".format
    said = why("jobset/llm", gang(None, None, None), logs={"r0": line(1), "r1": line(0), "r2": line(1)})
    assert (said["state"], "2 ranks point to 10.0.0.1, which is pod r1 on node n1" in said["answer"]) == ("Hung", True)


def test_the_one_rank_that_does_not_time_out_is_the_one_that_hangs(why):
    said = why("jobset/llm", gang(None, None, None), logs={"r0": TIMEOUT, "r1": "step 9\n", "r2": TIMEOUT})
    assert "Only pod r1 on node n1 has logged nothing" in said["answer"]


@pytest.mark.parametrize(
    ("name", "kind", "owner", "labels"),
    [
        ("jobs.batch/llm", "Job", "llm", {}),
        ("deploy/llm", "ReplicaSet", "llm-5d", {"pod-template-hash": "5d"}),
        ("sts/llm", "StatefulSet", "llm", {}),
        ("JobSet/llm", "Job", "llm-w-0", {GANG_LABEL: "llm"}),
        ("pytorchjob/llm", "PyTorchJob", "llm", {"training.kubeflow.org/job-name": "llm"}),
        ("mpijob/llm", "MPIJob", "llm", {"training.kubeflow.org/job-name": "llm"}),
        ("lws/llm", "StatefulSet", "llm-0", {"leaderworkerset.sigs.k8s.io/name": "llm"}),
        ("raycluster/llm", "RayCluster", "llm", {"ray.io/cluster": "llm"}),
        ("vcjob/llm", "Job", "llm", {"volcano.sh/job-name": "llm"}),
    ],
)
def test_each_kind_of_owner_leads_to_its_pods(why, name, kind, owner, labels):
    said = why(name, p5(), owned(pending({GPU: 16}, "ours"), kind, owner, **labels), pending(name="another"))
    assert said["answer"].startswith("Pod ours is Pending")


def test_a_job_with_no_pods_is_suspended_or_cannot_make_them(why):
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "llm", "namespace": "default", "uid": "1"}}
    assert "it is suspended" in why("job/llm", p5(), job | {"spec": {"suspend": True}})["answer"]
    assert "exceeded quota" in why("job/llm", p5(), event(job, "FailedCreate", "exceeded quota: gpus"))["answer"]


def test_a_retry_that_runs_is_the_answer_and_the_failure_comes_second(why):
    first, second = (
        owned(placed("one", state=ended(at=600), phase="Failed"), "Job", "llm"),
        owned(placed("two"), "Job", "llm"),
    )
    second["metadata"]["creationTimestamp"] = ago(500)
    said = why("job/llm", p5(), first, second, logs={"one": ECC_ERROR})
    assert (said["state"], "ECC" in said["quotes"][0]) == ("Running", True)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("absent", "no Pod/absent in namespace default"),
        ("node/a", "accelpool explain a"),
        ("svc/a", "name one of its pods"),
        ("a,b=c", "cannot be the name"),
    ],
)
def test_a_wrong_name_gets_a_clear_error(why, name, words):
    assert words in why(name, p5())


def test_check_counts_the_pods_that_have_long_waited(tmp_path):
    (tmp_path / "a.json").write_text(
        json.dumps([p5(gpus=7), plugin(), pending(), pending({GPU: 9}, "big"), pending({}, "web")])
    )
    said = accelpool("check", "-f", tmp_path, "--now", NOON).stdout
    assert "Pending for over 15 minutes: 2 accelerator pods. A broken node would take 1." in said

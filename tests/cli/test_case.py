"""The case for a vendor, from the records of a node that is gone."""

from accelpool.cli.case import case
from accelpool.facts.repair import parse_repair

UUID = "GPU-0a1b2c3d-0000-1111-2222-333344445555"


def record(name, day, evidence, **more):
    status = {"phase": "Succeeded", "startedAt": f"{day}T08:00:00Z", "machine": {}, "evidence": [evidence], **more}
    return parse_repair({"metadata": {"name": name}, "spec": {"node": "a", "nodeUID": "1"}, "status": status})


def test_an_old_xid_is_dated_and_not_taken_for_the_gpu_that_was_lost_since():
    records = [record("a-1", "2026-03-01", f"Xid 48 on {UUID}"), record("a-2", "2026-03-20", "1 GPU cannot be seen")]
    table = " ".join(case("a", records, None, 0).partition("Xids")[0].split())
    assert f"FAILED - {UUID} - - 2026-03-01" in table
    assert f"the same one)\n  2026-03-01  Xid 48 on {UUID}" in case("a", records, None, 0)
    assert "2026-03-20T08:00:00Z is matched to no device: see record a-2" in table and "record a-1" not in table


def test_a_kernel_line_names_its_gpu_by_the_pci_address():
    gpus = [{"index": "0", "pciAddress": "00000000:19:00.0"}, {"index": "1", "pciAddress": "00000000:3B:00.0"}]
    fell_off = record("a-1", "2026-03-01", "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off", accelerators=gpus)
    table = " ".join(case("a", [fell_off], None, 0).partition("Xids")[0].split())
    assert "0 - - - 00000000:19:00.0" in table and "1 FAILED - - 00000000:3B:00.0" in table
    assert "matched to no device" not in table


def test_a_hold_whose_tests_all_passed_is_no_fault():
    def told(outcome):
        status = {"phase": "Succeeded", "machine": {}, "evidence": [f"Self-test at 2026-03-01T08:00:00Z, {outcome}: x"]}
        spec = {"node": "a", "nodeUID": "1", "request": {"step": "Hold", "reason": "a new fan", "bootID": "b"}}
        return case("a", [parse_repair({"metadata": {"name": "a-1"}, "spec": spec, "status": status})], None, 0)

    assert "The fault of" in told("Failed") and "The fault of" not in told("Passed")

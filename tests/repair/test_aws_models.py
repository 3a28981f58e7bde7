"""The cut-down descriptions of AWS lead where botocore's whole ones do. No request is sent."""

import botocore.session
import pytest

from accelpool.act.providers.aws_models import SmallModels


@pytest.mark.parametrize("region", ["eu-west-1", "us-gov-east-1", "cn-north-1"])
def test_each_partition_keeps_its_endpoints(region, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true")
    whole, small = botocore.session.get_session(), botocore.session.get_session()
    small.get_component("data_loader").file_loader = SmallModels()

    def endpoints(session):
        session.set_credentials("dummy", "dummy")
        clients = [session.create_client(service, region) for service in ("ec2", "autoscaling", "sts")]
        return [(client.meta.partition, client.meta.endpoint_url) for client in clients]

    assert endpoints(small) == endpoints(whole)
    assert whole.get_available_regions("s3") and not small.get_available_regions("s3")

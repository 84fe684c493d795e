"""Helm, and a real API server with no nodes: it validates and stores, but starts no pod."""

import json
import secrets
import ssl
import subprocess
from contextlib import ExitStack, contextmanager

import httpx
import trustme
import yaml

from tests.harness.image import ROOT
from tests.harness.programs import answers, free_port, program, running
from tests.harness.waiting import wait_for

CHART = ROOT / "deploy/helm/streamvem"
IMAGE = {"image": {"repository": "registry.example/streamvem", "tag": "1"}}


def helm(folder, *arguments, values=None):
    """With nothing of the user's own: its only cluster is the one in `folder`, if any."""
    command = [program("helm"), *map(str, arguments), "--values", "-"]
    env = {"HOME": str(folder), "KUBECONFIG": str(folder / "kubeconfig")}
    return subprocess.run(command, input=json.dumps(values), env=env, capture_output=True, text=True, check=False)


def render(folder, **values):
    """The chart's objects, by kind."""
    result = helm(folder, "template", "streamvem", CHART, values=IMAGE | values)
    assert not result.returncode, result.stderr
    return {each["kind"]: each for each in yaml.safe_load_all(result.stdout) if each}


@contextmanager
def api_server(folder):
    """An administrator's client. `folder` gets the kubeconfig."""
    etcd, apiserver = program("etcd"), program("kube-apiserver")
    store, peer, port = f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}", free_port()
    url, token, authority = f"https://127.0.0.1:{port}", secrets.token_hex(), trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    certificate.private_key_pem.write_to_path(folder / "key.pem")
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    kubeconfig = {
        "clusters": [{"name": "test", "cluster": {"server": url, "certificate-authority": "ca.pem"}}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))
    commands = [
        f"--listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peer} --data-dir=etcd "
        "--heartbeat-interval=10 --election-timeout=100",
        f"--etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} "
        "--endpoint-reconciler-type=none --tls-cert-file=cert.pem --tls-private-key-file=key.pem "
        "--token-auth-file=tokens.csv --authorization-mode=RBAC --service-cluster-ip-range=10.0.0.0/24 "
        f"--service-account-issuer={url} --service-account-key-file=key.pem --service-account-signing-key-file=key.pem",
    ]
    access = {
        "verify": ssl.create_default_context(cafile=folder / "ca.pem"),
        "headers": {"Authorization": f"Bearer {token}"},
    }
    with ExitStack() as stack, (folder / "log").open("w") as log:
        processes = [
            stack.enter_context(running([path, *options.split()], cwd=folder, env={}, stdout=log, stderr=log))
            for path, options in zip((etcd, apiserver), commands, strict=True)
        ]
        wait_for(lambda: answers(f"{url}/readyz", **access) or any(each.poll() for each in processes))
        assert not any(each.poll() for each in processes), (folder / "log").read_text()[-3000:]
        yield stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=60, **access))

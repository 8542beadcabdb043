"""How a provider is reached: its certificates, and any proxy."""

from __future__ import annotations

import ipaddress
import os
import ssl

import httpx

from turbodev.errors import UsageError

KEPT_OPEN_SECONDS = 60  # long enough for most messages to be typed, and most tools to run


def client_for(address: str, headers: dict[str, str]) -> httpx.AsyncClient:
    url = httpx.URL(address)
    try:
        return httpx.AsyncClient(
            headers=headers,
            verify=_certificates(url),
            limits=httpx.Limits(keepalive_expiry=KEPT_OPEN_SECONDS),
            trust_env=not _is_this_machine(url.host),  # a proxy cannot reach it
        )
    except (ImportError, ValueError, OSError) as error:
        raise UsageError(
            f"The proxy or certificate settings in the environment do not work: {error}"
        ) from None


def _certificates(url: httpx.URL) -> ssl.SSLContext:
    if url.scheme == "http":
        # Loading certificates is slow, and plain HTTP has no use for them. This context trusts
        # nobody, so nothing can go unchecked.
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR"):
        return httpx.create_ssl_context()
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not ssl.get_default_verify_paths().cafile:  # a slim container may have no store of its own
        import certifi

        context.load_verify_locations(certifi.where())
    return context


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified

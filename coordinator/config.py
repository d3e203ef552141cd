"""The coordinator's config file."""

from typing import Literal

from pydantic import Field

from veilboost.services.config import ApiConfig
from veilboost.services.names import Address


class CoordinatorConfig(ApiConfig):
    role: Literal["coordinator"] = "coordinator"
    grpc: Address = Field(
        default="127.0.0.1:7443", description="The gRPC API. Always under TLS, and needs a token."
    )
    rest: Address | None = Field(
        default=None,
        description="The REST API and web page. They need a token, and use HTTPS except on loopback.",
        examples=["127.0.0.1:8080"],
    )
    parallel_jobs: int = Field(
        default=2, ge=1, le=16, description="Jobs that run side by side. The rest queue."
    )
    patience_seconds: float = Field(
        default=10, ge=0, description="How long a job tries to reach a lost member before it fails."
    )

"""The FastAPI application, put together from the features' routers."""

from importlib.metadata import version

from fastapi import APIRouter, FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Lifespan, Message, Receive, Scope, Send

from app.core.node import Node
from app.web import handlers
from app.web.accounts import pages as account_pages
from app.web.accounts import routes as account_routes
from app.web.accounts import sign_on_routes
from app.web.audit import routes as audit_routes
from app.web.connections import pages as connection_pages
from app.web.connections import routes as connection_routes
from app.web.connections import stow_routes
from app.web.data import pages as data_pages
from app.web.data import routes as data_routes
from app.web.hospitals import pages as hospital_pages
from app.web.hospitals import protocol_routes
from app.web.hospitals import routes as hospital_routes
from app.web.models import pages as model_pages
from app.web.models import routes as model_routes
from app.web.monitoring import routes as monitoring_routes
from app.web.patients import routes as patient_routes
from app.web.privacy import routes as privacy_routes
from app.web.service import metrics, routes
from app.web.stopping import AnsweringWhenCancelled
from app.web.studies import pages as study_pages
from app.web.studies import picture_routes, prediction_routes
from app.web.studies import routes as study_routes
from app.web.training import pages as training_pages
from app.web.training import routes as training_routes
from app.web.validation import pages as validation_pages
from app.web.validation import routes as validation_routes

DESCRIPTION = """\
Pneumonia decision support for chest X-rays. It is not a certified medical device.

Create a token with `pneumofed token NAME --role predict`, and enter it under **Authorize**.
Errors are RFC 9457 problems, each with a `code` for programs and a `detail` for people.
"""

ROUTERS: list[APIRouter] = [
    prediction_routes.single,
    prediction_routes.batched,
    prediction_routes.dropped,
    study_routes.viewing,
    study_routes.managing,
    picture_routes.viewing,
    study_pages.viewing,
    study_routes.following,
    stow_routes.storing,
    connection_routes.managing,
    connection_pages.managing,
    data_routes.managing,
    data_routes.unpacking,
    data_pages.managing,
    validation_routes.managing,
    validation_pages.managing,
    monitoring_routes.api,
    monitoring_routes.pages,
    training_routes.running,
    privacy_routes.managing,
    privacy_routes.pages,
    training_routes.joining,
    training_pages.managing,
    model_routes.reading,
    model_routes.managing,
    model_pages.managing,
    hospital_routes.managing,
    hospital_pages.managing,
    account_routes.entering,
    account_routes.own_account,
    account_routes.managing,
    account_pages.entering,
    sign_on_routes.entering,
    account_pages.own_account,
    account_pages.managing,
    patient_routes.api,
    patient_routes.pages,
    audit_routes.api,
    audit_routes.pages,
    metrics.router,
    protocol_routes.entering,
    protocol_routes.messaging,
    protocol_routes.uploading,
    protocol_routes.uploading_masked,
    routes.health,
    routes.reference,
]

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def create_app(node: Node, lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    app = FastAPI(
        title="pneumofed",
        version=version("pneumofed"),
        description=DESCRIPTION,
        docs_url=None,  # FastAPI's own pages load their scripts from a CDN.
        redoc_url=None,
        lifespan=lifespan,
        telemetry={"auto_configure": False},
    )
    app.state.node = node
    for router in ROUTERS:
        app.include_router(router)
    app.mount("/static/swagger", StaticFiles(packages=[("fastapi_swagger", "resources")]))
    app.mount("/static", StaticFiles(packages=[("frontend", "static")]))
    app.add_middleware(AnsweringWhenCancelled)
    app.add_middleware(SecurityHeaders)
    metrics.install(app, node)
    handlers.install(app)
    return app


class SecurityHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(SECURITY_HEADERS)
                # Workstations are shared, so no film or result may stay in a browser's cache.
                is_static = scope["path"].startswith("/static/")
                headers["Cache-Control"] = "no-cache" if is_static else "no-store"
            await send(message)

        await self._app(scope, receive, send_with_headers)

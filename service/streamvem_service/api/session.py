"""Trades the token for a cookie, since a browser cannot put a header on a websocket."""

from fastapi import APIRouter, Request, Response

from streamvem_service.api.guard import COOKIE, session_cookie

router = APIRouter(tags=["Access"])


@router.post("/v1/session", status_code=204, summary="Sign in")
async def sign_in(request: Request, response: Response) -> None:
    """Sets a same-site cookie that stands for the token until the browser closes. With no token, it does nothing."""
    if token := request.app.state.token:
        secure = request.scope["scheme"] == "https"
        response.set_cookie(COOKIE, session_cookie(token), httponly=True, samesite="strict", secure=secure)


@router.delete("/v1/session", status_code=204, summary="Sign out")
async def sign_out(response: Response) -> None:
    """Removes the cookie."""
    response.delete_cookie(COOKIE, httponly=True, samesite="strict")

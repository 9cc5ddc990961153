"""Confluent's error codes. The first three digits of each are its HTTP status."""

import enum

from floodmark.errors import FloodmarkError


class Code(enum.IntEnum):
    BAD_REQUEST = 400
    UNAUTHENTICATED = 40101
    DENIED = 40301
    NO_SUCH_PATH = 404
    SUBJECT_NOT_FOUND = 40401
    VERSION_NOT_FOUND = 40402
    SCHEMA_NOT_FOUND = 40403
    SUBJECT_SOFT_DELETED = 40404
    SUBJECT_NOT_SOFT_DELETED = 40405
    VERSION_SOFT_DELETED = 40406
    VERSION_NOT_SOFT_DELETED = 40407
    CONFIG_NOT_SET = 40408
    MODE_NOT_SET = 40409
    METHOD_NOT_ALLOWED = 405
    INCOMPATIBLE_SCHEMA = 409
    REQUEST_TOO_LARGE = 413
    UNSUPPORTED_MEDIA_TYPE = 415
    UNPROCESSABLE = 422
    INVALID_SCHEMA = 42201
    INVALID_VERSION = 42202
    INVALID_COMPATIBILITY = 42203
    INVALID_MODE = 42204
    NOT_PERMITTED = 42205
    REFERENCE_EXISTS = 42206
    INVALID_SUBJECT = 42208
    SCHEMA_TOO_LARGE = 42209
    STORE_ERROR = 50001


class RegistryError(FloodmarkError):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return self.message

    @property
    def status(self) -> int:
        return int(str(int(self.code))[:3])

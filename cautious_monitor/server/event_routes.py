"""The route for KServe's and Seldon's payload loggers."""

from fastapi import APIRouter

router = APIRouter()

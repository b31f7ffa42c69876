FROM python:3.15-slim

ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1

# PyTorch only converts the model, so its CPU build saves gigabytes of CUDA libraries.
RUN pip install torch --index-url https://download.pytorch.org/whl/cpu

RUN --mount=target=/source pip install /source

# Made here, so that a volume mounted on the cache belongs to this user.
RUN useradd --create-home app && install -d -o app -g app /home/app/.cache
USER app
WORKDIR /home/app

EXPOSE 8000
ENTRYPOINT ["ticketsearch"]
CMD ["serve", "--host", "0.0.0.0"]

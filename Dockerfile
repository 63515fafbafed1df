# Any image with Python 3.11 or later and its venv module will do.
ARG BASE_IMAGE=python:3.11-slim

FROM ${BASE_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
RUN python3 -m venv /opt/berth
# Dependencies first, so that a change to the source does not fetch them again.
COPY pyproject.toml constraints.txt ./
RUN python3 -c 'import tomllib; \
print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
    > requirements.txt \
 && /opt/berth/bin/pip install --constraint constraints.txt --requirement requirements.txt
COPY . .
RUN /opt/berth/bin/pip install --no-deps .

FROM ${BASE_IMAGE}
COPY --from=build /opt/berth /opt/berth
# NumPy's BLAS would start a thread for every core of the node, and Berth never calls it.
ENV PATH=/opt/berth/bin:$PATH PYTHONUNBUFFERED=1 OPENBLAS_NUM_THREADS=1
USER 65532:65532
ENTRYPOINT ["berth"]
CMD ["--help"]

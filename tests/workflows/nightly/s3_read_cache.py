"""Cache S3 reads, since moto takes 10 ms a request and the reruns send thousands.

Every write goes to the server and invalidates the responses that it could change. With one writer,
that is equivalent to S3's strong consistency.
"""

import copy
import io

from fsspec.asyn import sync_wrapper
from s3fs import S3FileSystem

READ_METHODS = ("head_object", "get_object", "list_objects_v2")


class Body(io.BytesIO):
    async def read(self, size=-1):
        return super().read(size)


def cache_s3_reads(patch):
    call, responses = S3FileSystem._call_s3, {}

    async def call_with_cache(fs, method, *arguments, **request):
        key = request.get("Key", request.get("Prefix", ""))
        if method not in READ_METHODS:
            try:
                return await call(fs, method, *arguments, **request)
            finally:
                for cache_key in [
                    cached for cached in responses if not key or key.startswith(cached[0])
                ]:
                    del responses[cache_key]
        cache_key = key, method, repr(request)
        if (response := responses.get(cache_key)) is None:
            try:
                response = await call(fs, method, *arguments, **request)
                if "Body" in response:
                    response["Body"] = Body(await response["Body"].read())
            except FileNotFoundError as error:
                response = error
            responses[cache_key] = response
        if isinstance(response, Exception):
            raise copy.copy(response)
        return copy.deepcopy(response)

    patch.setattr(S3FileSystem, "_call_s3", call_with_cache)
    patch.setattr(S3FileSystem, "call_s3", sync_wrapper(call_with_cache))

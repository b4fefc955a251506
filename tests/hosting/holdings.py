from shiftdesk.local import template


def holdings(backend, text):
    """Every row, object version and parameter that mentions `text`, by its address."""
    call = backend.clients.call
    found = {f"{row['pk']} {row['sk']}": row for row in backend.table.scan()}
    versions = call("s3", "list_object_versions", Bucket=template.BUCKET)
    for each in (*versions.get("Versions", []), *versions.get("DeleteMarkers", [])):
        found[f"{each['Key']} {each['VersionId']}"] = each
    for page in backend.clients.client("ssm").get_paginator("describe_parameters").paginate():
        found |= {each["Name"]: each for each in page["Parameters"]}
    return {address: each for address, each in found.items() if text in str(each)}

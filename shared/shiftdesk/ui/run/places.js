/** The run that a `dagu://runs/…` address is of, or is under. */
export function placeOf(uri) {
  const [name, dagRunId, kind, child] = uri.split("?")[0].split("/").slice(3).map(decodeURIComponent);
  return { name, dagRunId, subRunId: kind === "sub" ? child : undefined };
}

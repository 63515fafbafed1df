# Shipped empty for `berth controller` to fill with a token for each admission server. A server hears
# only calls whose path holds its token, and only the API server is told the path.
apiVersion: v1
kind: Secret
metadata: {name: berth-tokens, namespace: berth-system}
type: Opaque

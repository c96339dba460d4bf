# Prints the member KEY of the JSON object in FILE, and fails if that is not JSON.
file(READ "${FILE}" text)
string(JSON value GET "${text}" "${KEY}")
message("${value}")

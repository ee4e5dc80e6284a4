# DELETE with the MOVED stubs in this folder

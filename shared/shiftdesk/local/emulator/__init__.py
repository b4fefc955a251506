"""The emulator's process: four of ministack's services, behind a signature check and a journal."""

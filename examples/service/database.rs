//! The SQLite database of the service.

use std::error::Error;
use std::sync::Mutex;

use axum::http::StatusCode;
use rusqlite::{Connection, OptionalExtension};
use tempfile::TempDir;

const USER_COUNT: u32 = 10_000;

/// A temporary SQLite file, with a connection for each query in progress.
pub struct Database {
    idle_connections: Mutex<Vec<Connection>>,
    directory: TempDir,
}

impl Database {
    pub fn create() -> Result<Self, Box<dyn Error>> {
        let database = Self { idle_connections: Mutex::default(), directory: tempfile::tempdir()? };
        database.connect()?.execute_batch(&format!(
            "CREATE TABLE users (id INTEGER PRIMARY KEY, name TEXT);
             WITH ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids WHERE id < {USER_COUNT})
             INSERT INTO users SELECT id, 'user-' || id FROM ids"
        ))?;
        Ok(database)
    }

    /// Returns the name as a line of text. It blocks.
    pub fn get_user_name(&self, id: u32) -> Result<String, StatusCode> {
        match self.query_name(id) {
            Ok(name) => Ok(name.ok_or(StatusCode::NOT_FOUND)? + "\n"),
            Err(error) => {
                eprintln!("cannot query user {id}: {error}");
                Err(StatusCode::INTERNAL_SERVER_ERROR)
            }
        }
    }

    fn query_name(&self, id: u32) -> rusqlite::Result<Option<String>> {
        let idle = self.idle_connections.lock().unwrap().pop();
        let connection = idle.map_or_else(|| self.connect(), Ok)?;
        let name = (connection.prepare_cached("SELECT name FROM users WHERE id = ?1")?)
            .query_row([id], |row| row.get(0));
        self.idle_connections.lock().unwrap().push(connection);
        name.optional()
    }

    fn connect(&self) -> rusqlite::Result<Connection> {
        Connection::open(self.directory.path().join("users.db"))
    }
}

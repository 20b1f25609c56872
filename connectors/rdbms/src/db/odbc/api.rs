//! The driver manager's C interface, loaded on first use. Every call blocks.
#![expect(unsafe_code, reason = "ODBC is a C library")]

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use libloading::Library;
use skep_model::{Result, bail, error};

use crate::db::refusal;

type Raw = *mut c_void;

const ENVIRONMENT: i16 = 1;
const CONNECTION: i16 = 2;
const STATEMENT: i16 = 3;
const NO_DATA: i16 = 100;
const NULL_DATA: isize = -1;
/// Stands for the length of text that ends with a zero.
const TERMINATED: i16 = -3;
const C_WCHAR: i16 = -8;
const C_BINARY: i16 = -2;

/// Declares each function with its C name and parameters. All return a status.
macro_rules! functions {
    ($($name:ident = $symbol:literal($($parameter:ty),*);)*) => {
        struct Api {
            $($name: unsafe extern "C" fn($($parameter),*) -> i16,)*
            _library: Library,
        }

        /// SAFETY: the signatures are those of unixODBC's `sql.h`, and the library is never unloaded.
        static API: LazyLock<Result<Api, libloading::Error>> = LazyLock::new(|| unsafe {
            let library = Library::new(if cfg!(target_os = "macos") { "libodbc.2.dylib" } else { "libodbc.so.2" })?;
            Ok(Api { $($name: *library.get($symbol)?,)* _library: library })
        });
    };
}

functions! {
    allocate = "SQLAllocHandle"(i16, Raw, *mut Raw);
    free = "SQLFreeHandle"(i16, Raw);
    diagnose = "SQLGetDiagRecW"(i16, Raw, i16, *mut u16, *mut i32, *mut u16, i16, *mut i16);
    set_environment = "SQLSetEnvAttr"(Raw, i32, usize, i32);
    drivers = "SQLDriversW"(Raw, u16, *mut u16, i16, *mut i16, *mut u16, i16, *mut i16);
    connect = "SQLDriverConnectW"(Raw, Raw, *const u16, i16, *mut u16, i16, *mut i16, u16);
    disconnect = "SQLDisconnect"(Raw);
    set_connection = "SQLSetConnectAttrW"(Raw, i32, usize, i32);
    info = "SQLGetInfoW"(Raw, u16, *mut u16, i16, *mut i16);
    end = "SQLEndTran"(i16, Raw, i16);
    prepare = "SQLPrepareW"(Raw, *const u16, i32);
    bind = "SQLBindParameter"(Raw, u16, i16, i16, i16, usize, i16, *const u8, isize, *mut isize);
    execute = "SQLExecute"(Raw);
    changed = "SQLRowCount"(Raw, *mut isize);
    width = "SQLNumResultCols"(Raw, *mut i16);
    describe = "SQLDescribeColW"(Raw, u16, *mut u16, i16, *mut i16, *mut i16, *mut usize, *mut i16, *mut i16);
    fetch = "SQLFetch"(Raw);
    get = "SQLGetData"(Raw, u16, i16, *mut u8, isize, *mut isize);
    tables = "SQLTablesW"(Raw, *const u16, i16, *const u16, i16, *const u16, i16, *const u16, i16);
    keys = "SQLPrimaryKeysW"(Raw, *const u16, i16, *const u16, i16, *const u16, i16);
}

fn wide(text: &str) -> Vec<u16> {
    text.encode_utf16().chain([0]).collect()
}

fn narrow(units: &[u16]) -> String {
    String::from_utf16_lossy(units.split(|&unit| unit == 0).next().unwrap_or_default())
}

/// In every `unsafe` block below, the handle is live and of the kind that the function takes, and
/// each buffer is at least as long as the length that goes with it.
struct Handle {
    api: &'static Api,
    kind: i16,
    raw: Raw,
}

// SAFETY: ODBC lets any thread use a handle, and nothing here shares one.
unsafe impl Send for Handle {}

impl Handle {
    fn new(api: &'static Api, kind: i16, parent: Raw) -> Result<Self> {
        let mut raw = null_mut();
        if unsafe { (api.allocate)(kind, parent, &mut raw) } < 0 {
            bail!(Io, "ODBC could not allocate a handle");
        }
        Ok(Self { api, kind, raw })
    }

    /// Tells whether the call had data.
    fn check(&self, status: i16) -> Result<bool> {
        if status >= 0 {
            return Ok(status != NO_DATA);
        }
        let (mut state, mut message, Self { api, kind, raw }) = ([0; 6], [0; 2048], self);
        unsafe {
            (api.diagnose)(
                *kind,
                *raw,
                1,
                state.as_mut_ptr(),
                &mut 0,
                message.as_mut_ptr(),
                2047,
                &mut 0,
            )
        };
        Err(refusal(&narrow(&state), narrow(&message).trim().replace('\n', " ")))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        const ROLLBACK: i16 = 1;
        unsafe {
            if self.kind == CONNECTION {
                (self.api.end)(CONNECTION, self.raw, ROLLBACK);
                (self.api.disconnect)(self.raw);
            }
            (self.api.free)(self.kind, self.raw);
        }
    }
}

/// Its fields are dropped in this order, as ODBC asks.
pub(super) struct Connection {
    /// The last statement, kept so that it need not be prepared again.
    prepared: Option<(String, Statement)>,
    handle: Handle,
    environment: Handle,
}

pub(super) struct Statement(Handle);

/// A parameter, or a column of a result.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub sql_type: i16,
    pub size: usize,
    pub digits: i16,
}

pub(super) enum Value {
    Null,
    Text(String),
    Bytes(Vec<u8>),
}

impl Connection {
    /// One that is not connected yet.
    pub fn new() -> Result<Self> {
        const VERSION: i32 = 200;
        let api = API.as_ref().map_err(|cause| {
            error!(Unsupported, "ODBC cannot be loaded: {cause}").with_hint("install unixODBC")
        })?;
        let environment = Handle::new(api, ENVIRONMENT, null_mut())?;
        environment.check(unsafe { (api.set_environment)(environment.raw, VERSION, 3, 0) })?;
        Ok(Self {
            prepared: None,
            handle: Handle::new(api, CONNECTION, environment.raw)?,
            environment,
        })
    }

    pub fn drivers(&self) -> Result<Vec<String>> {
        const NEXT: u16 = 1;
        let (&Handle { api, raw, .. }, mut names) = (&self.environment, Vec::new());
        let (mut name, mut rest) = ([0; 256], [0; 2048]);
        while self.environment.check(unsafe {
            (api.drivers)(
                raw,
                NEXT,
                name.as_mut_ptr(),
                255,
                &mut 0,
                rest.as_mut_ptr(),
                2047,
                &mut 0,
            )
        })? {
            names.push(narrow(&name));
        }
        Ok(names)
    }

    /// Gives the character that quotes a name.
    pub fn connect(&self, text: &str) -> Result<char> {
        const QUOTE: u16 = 29;
        let (&Handle { api, raw, .. }, text, mut quote) = (&self.handle, wide(text), [0; 8]);
        self.handle.check(unsafe {
            (api.connect)(raw, null_mut(), text.as_ptr(), TERMINATED, null_mut(), 0, null_mut(), 0)
        })?;
        self.handle.check(unsafe { (api.info)(raw, QUOTE, quote.as_mut_ptr(), 14, &mut 0) })?;
        Ok(narrow(&quote).trim().chars().next().unwrap_or('"'))
    }

    pub fn begin(&self) -> Result<()> {
        const AUTOCOMMIT: i32 = 102;
        let Handle { api, raw, .. } = self.handle;
        self.handle.check(unsafe { (api.set_connection)(raw, AUTOCOMMIT, 0, 0) }).map(drop)
    }

    pub fn commit(&self) -> Result<()> {
        self.handle
            .check(unsafe { (self.handle.api.end)(CONNECTION, self.handle.raw, 0) })
            .map(drop)
    }

    /// Drop it before the connection.
    fn statement(&self) -> Result<Statement> {
        Handle::new(self.handle.api, STATEMENT, self.handle.raw).map(Statement)
    }

    pub fn prepare(&self, sql: &str) -> Result<Statement> {
        let statement = self.statement()?;
        let Handle { api, raw, .. } = statement.0;
        statement.0.check(unsafe { (api.prepare)(raw, wide(sql).as_ptr(), TERMINATED.into()) })?;
        Ok(statement)
    }

    /// Runs a statement that returns no rows.
    pub fn execute(&mut self, sql: &str, parameters: Vec<(Shape, Value)>) -> Result<u64> {
        let statement = match self.prepared.take() {
            Some((prepared, statement)) if prepared == sql => statement,
            _ => self.prepare(sql)?,
        };
        self.prepared.insert((sql.into(), statement)).1.execute(parameters)
    }

    /// Calls SQLTables, with its catalog, schema, table and types.
    pub fn tables(&self, patterns: [Option<&str>; 4]) -> Result<Statement> {
        let (statement, texts) = (self.statement()?, patterns.map(|text| text.map(wide)));
        let [(a, a_end), (b, b_end), (c, c_end), (d, d_end)] = texts.each_ref().map(pointer);
        let Handle { api, raw, .. } = statement.0;
        statement.0.check(unsafe { (api.tables)(raw, a, a_end, b, b_end, c, c_end, d, d_end) })?;
        Ok(statement)
    }

    pub fn primary_keys(&self, schema: Option<&str>, table: &str) -> Result<Statement> {
        let (statement, schema, table) = (self.statement()?, schema.map(wide), wide(table));
        let (&Handle { api, raw, .. }, (schema, end)) = (&statement.0, pointer(&schema));
        statement.0.check(unsafe {
            (api.keys)(raw, null(), 0, schema, end, table.as_ptr(), TERMINATED)
        })?;
        Ok(statement)
    }
}

fn pointer(text: &Option<Vec<u16>>) -> (*const u16, i16) {
    text.as_ref().map_or((null(), 0), |text| (text.as_ptr(), TERMINATED))
}

impl Statement {
    /// Gives the number of rows changed. Every `?` needs its parameter, on every call.
    pub fn execute(&self, parameters: Vec<(Shape, Value)>) -> Result<u64> {
        const INPUT: i16 = 1;
        let Handle { api, raw, .. } = self.0;
        let encode = |(shape, value)| match value {
            Value::Null => (shape, C_WCHAR, NULL_DATA, vec![0; 2]),
            Value::Bytes(bytes) => {
                (shape, C_BINARY, bytes.len() as isize, [bytes, vec![0]].concat())
            }
            Value::Text(text) => {
                let bytes: Vec<_> = wide(&text).into_iter().flat_map(u16::to_ne_bytes).collect();
                (shape, C_WCHAR, bytes.len() as isize - 2, bytes)
            }
        };
        // The driver reads these buffers during `execute`, and they live until after it.
        let mut buffers: Vec<(Shape, _, _, Vec<u8>)> = parameters.into_iter().map(encode).collect();
        for (number, (shape, c_type, length, bytes)) in (1..).zip(&mut buffers) {
            let (Shape { sql_type, size, digits }, room) = (*shape, bytes.len() as isize);
            self.0.check(unsafe {
                (api.bind)(
                    raw,
                    number,
                    INPUT,
                    *c_type,
                    sql_type,
                    size,
                    digits,
                    bytes.as_ptr(),
                    room,
                    length,
                )
            })?;
        }
        let mut count = 0;
        if self.0.check(unsafe { (api.execute)(raw) })? {
            self.0.check(unsafe { (api.changed)(raw, &mut count) })?;
        }
        Ok(count.max(0) as u64)
    }

    pub fn columns(&self) -> Result<Vec<(String, Shape)>> {
        let (&Handle { api, raw, .. }, mut width) = (&self.0, 0);
        self.0.check(unsafe { (api.width)(raw, &mut width) })?;
        let column = |number| {
            let (mut name, mut shape) = ([0; 512], Shape { sql_type: 0, size: 0, digits: 0 });
            let Shape { sql_type, size, digits } = &mut shape;
            self.0.check(unsafe {
                (api.describe)(
                    raw,
                    number,
                    name.as_mut_ptr(),
                    511,
                    &mut 0,
                    sql_type,
                    size,
                    digits,
                    &mut 0,
                )
            })?;
            Ok((narrow(&name), shape))
        };
        (1..=width as u16).map(column).collect()
    }

    /// Moves to the next row, if there is one.
    pub fn fetch(&self) -> Result<bool> {
        self.0.check(unsafe { (self.0.api.fetch)(self.0.raw) })
    }

    /// A cell of the current row: its bytes if `is_binary`, or else its text in UTF-8.
    pub fn cell(&self, column: usize, is_binary: bool) -> Result<Option<Vec<u8>>> {
        const PIECE: usize = 4096;
        let (&Handle { api, raw, .. }, mut bytes) = (&self.0, Vec::new());
        let (c_type, room) = if is_binary { (C_BINARY, PIECE) } else { (C_WCHAR, PIECE - 2) };
        let (mut piece, mut left) = ([0_u16; PIECE / 2], 0);
        while self.0.check(unsafe {
            (api.get)(
                raw,
                column as u16 + 1,
                c_type,
                piece.as_mut_ptr().cast(),
                PIECE as isize,
                &mut left,
            )
        })? {
            if left == NULL_DATA {
                return Ok(None);
            }
            // Another negative length says that the driver does not know how much is left.
            let left = usize::try_from(left).unwrap_or(usize::MAX);
            bytes.extend(piece.iter().flat_map(|unit| unit.to_ne_bytes()).take(left.min(room)));
            if left <= room {
                break;
            }
        }
        if is_binary {
            return Ok(Some(bytes));
        }
        let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(u16::from_ne_bytes).collect();
        let text = String::from_utf16(&units)
            .map_err(|_| error!(Data, "The driver gave malformed text"))?;
        Ok(Some(text.into()))
    }
}
